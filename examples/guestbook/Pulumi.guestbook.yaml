# yaml-language-server: $schema=../../schemas/stack.json
# testbed up guestbook --stacks examples/guestbook
config:
  testbed:workload: none
  testbed:addons:
    - name: guestbook
      images:
        - name: example.com/guestbook
          context: app
          tagValue: image.tag
      chart: chart
      values:
        greeting: Hello
    - name: visitor
      after: [guestbook]
      manifests: visitor.yaml
      proof: visit.yaml
