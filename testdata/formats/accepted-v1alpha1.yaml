# What the shop team lives with.
apiVersion: chaos.operatorchaos.io/v1alpha1
kind: AcceptedFindings
findings:
  # the operator does not watch the Service kind
  - object: Service/web
    fault: delete
    violation: NotRecreated
    reason: the resync brings it back
    expires: 2026-03-31
  - object: Secret/db
    fault: ResourceDeletion
    experiment: db-secret
    violation: MetadataDrift
    reason: ""
    expires: ""
