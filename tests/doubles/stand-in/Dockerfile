FROM busybox:1.37
COPY stand-in /bin/
RUN for name in envoy gpu-operator nfd-gc nfd-master nfd-worker python3; do ln -s stand-in /bin/$name; done
RUN mkdir -p /usr/bin && echo '#!/bin/sh' >/usr/bin/manage-crds && chmod +x /usr/bin/manage-crds
# The toolkit would put NVIDIA's own here, which fails as well where no device is.
RUN printf '#!/bin/sh\nls /dev/nvidia0 >/dev/null && echo "GPU 0: Stand-in"\n' >/bin/nvidia-smi && chmod +x /bin/nvidia-smi
USER 65532
ENTRYPOINT ["stand-in"]
