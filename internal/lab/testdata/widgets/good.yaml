apiVersion: example.com/v1
kind: Widget
metadata: {name: good}
spec: {}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: needed}
