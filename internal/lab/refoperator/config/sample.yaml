apiVersion: demo.operatorchaos.io/v1
kind: WebApp
metadata: {name: web}
spec: {replicas: 2}
