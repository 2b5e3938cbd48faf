{{ include "gateway.account" (list . "edge") }}
rules:
# The exposed pods may read their Plan, and nothing else.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "gateway.name" . }}-plan]
  verbs: [list, watch]
