image:
  repository: example.com/guestbook
  tag: latest
greeting: Hi
