apiVersion: v1
kind: ConfigMap
metadata:
  name: visitor
data:
  ADDRESS: http://guestbook.guestbook
