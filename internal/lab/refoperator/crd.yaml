apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: webapps.demo.operatorchaos.io
spec:
  group: demo.operatorchaos.io
  scope: Namespaced
  names: {kind: WebApp, plural: webapps}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Bugs, type: string, jsonPath: .spec.bugs}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer, format: int32, minimum: 0}
                image: {type: string}
                extraConfigMaps: {type: integer, minimum: 0, maximum: 100000}
                delay:
                  type: string
                  # One value that Go cannot parse would stop the watch of every WebApp.
                  pattern: '^([0-9]{1,4}(\.[0-9]{1,9})?(ns|us|µs|ms|s|m|h)){1,3}$'
                bugs:
                  type: array
                  items:
                    type: string
                    enum:
                      - MissingWatch
                      - WokenBySecrets
                      - CreateOnce
                      - NoRepair
                      - WrongSelector
                      - LateSelector
                      - StuckFinalizer
                      - SlowFinalizer
                      - Flapping
                      - RegenerateSecret
                      - DropLabels
                      - DropOwner
                      - Slow
                      - HotLoop
                      - BusyLoop
                      - Polling
                      - Collateral
                      - NeverReady
                      - ForgetDependents
                      - Crash
                      - CopyAnnotations
                      - ShuffledEnv
                      - PasswordInMemory
                      - EventDriven
                      - Leak
                      - HangingFinalizer
                      - StrayRole
                      - RefusesLeftovers
                      - PanicOnce
                      - Restless
                      - NeedsApplication
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                firstUIDs:
                  type: object
                  additionalProperties: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
