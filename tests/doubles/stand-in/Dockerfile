FROM busybox:1.37
COPY stand-in /bin/
RUN for name in envoy gpu-operator nfd-gc nfd-master nfd-worker python3; do ln -s stand-in /bin/$name; done
RUN mkdir -p /usr/bin && echo '#!/bin/sh' >/usr/bin/manage-crds && chmod +x /usr/bin/manage-crds
USER 65532
ENTRYPOINT ["stand-in"]
