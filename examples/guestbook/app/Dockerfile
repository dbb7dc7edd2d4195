FROM busybox:1.37
COPY index.html /site/
CMD ["httpd", "-f", "-p", "8080", "-h", "/site"]
