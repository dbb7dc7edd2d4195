FROM busybox:1.37
COPY stand-in /bin/
RUN for name in envoy gpu-operator nfd-gc nfd-master nfd-worker; do ln -s stand-in /bin/$name; done
USER 65532
ENTRYPOINT ["stand-in"]
