# Keeps Rolloutweb's hold on a workload through any update by others: a manifest that sets the
# holding field, `kubectl replace` or `kubectl rollout resume`. The rest of the update passes.
# To get past it: kubectl annotate KIND/NAME rolloutweb.io/bypass="your reason"
#
# v1 needs Kubernetes 1.36 or later. For v1beta1, 1.34 and 1.35 need these API server flags:
#   --feature-gates=MutatingAdmissionPolicy=true
#   --runtime-config=admissionregistration.k8s.io/v1beta1=true
apiVersion: admissionregistration.k8s.io/$version
kind: MutatingAdmissionPolicy
metadata:
  name: rolloutweb-keep-holds
spec:
  # A fault in these rules must not stop anyone from deploying.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [deployments, statefulsets, daemonsets]
      - apiGroups: [apps.kruise.io]
        apiVersions: [v1alpha1]
        operations: [UPDATE]
        resources: [clonesets]
  matchConditions:
    # Rolloutweb asks whether this policy covers a workload by a dry run with the probe annotation.
    - name: probe-or-someone-else-on-a-claimed-workload
      expression: >-
        request.?dryRun.orValue(false)
        && object.metadata.?annotations[?'rolloutweb.io/probe'].hasValue()
        || oldObject.metadata.?annotations[?'rolloutweb.io/claim'].hasValue()
        && dyn(request).?options.?fieldManager.orValue('') != 'rolloutweb'
    - name: no-emergency
      expression: >-
        [object, oldObject].all(o,
        o.metadata.?annotations[?'rolloutweb.io/bypass'].orValue('') == '')
  variables:
    - name: was
      expression: dyn(oldObject).spec
    - name: now
      expression: dyn(object).spec
    - name: marks
      expression: dyn(oldObject).metadata.?annotations.orValue({})
    # The claim lists the fields that Rolloutweb has set, as JSON keys.
    - name: claim
      expression: string(variables.marks[?'rolloutweb.io/claim'].orValue(''))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.kind.kind == 'Deployment' && variables.was.?paused.orValue(false)
          ? [JSONPatch{op: 'add', path: '/spec/paused', value: true}]
          : request.kind.kind == 'DaemonSet' && variables.was.updateStrategy.type == 'OnDelete'
          ? [JSONPatch{op: 'add', path: '/spec/updateStrategy/type', value: 'OnDelete'}]
          : []
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.kind.kind == 'StatefulSet'
          && variables.now.updateStrategy.type == 'RollingUpdate'
          && variables.was.updateStrategy.?rollingUpdate.?partition.hasValue()
          ? [JSONPatch{op: 'add', path: '/spec/updateStrategy/rollingUpdate',
          value: variables.now.updateStrategy.?rollingUpdate.orValue({})},
          JSONPatch{op: 'add', path: '/spec/updateStrategy/rollingUpdate/partition',
          value: variables.was.updateStrategy.rollingUpdate.partition}]
          : request.kind.kind == 'StatefulSet' && variables.was.updateStrategy.type == 'OnDelete'
          && variables.claim.contains('"updateStrategy.type"')
          ? [JSONPatch{op: 'add', path: '/spec/updateStrategy', value: {'type': 'OnDelete'}}]
          : []
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.kind.kind == 'CloneSet'
          ? [JSONPatch{op: 'add', path: '/spec/updateStrategy',
          value: variables.now.?updateStrategy.orValue({})}]
          + ['partition', 'paused']
          .filter(key, variables.claim.contains('"updateStrategy.' + key + '"')
          && key in variables.was.?updateStrategy.orValue({}))
          .map(key, JSONPatch{op: 'add', path: '/spec/updateStrategy/' + key,
          value: variables.was.updateStrategy[key]})
          : []
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.annotations)
          ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}])
          + ['claim', 'original', 'status', 'status-message', 'status-generation']
          .filter(key, ('rolloutweb.io/' + key) in variables.marks)
          .map(key, JSONPatch{op: 'add', path: '/metadata/annotations/rolloutweb.io~1' + key,
          value: variables.marks['rolloutweb.io/' + key]})
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.metadata.?annotations[?'rolloutweb.io/probe'].hasValue()
          ? [JSONPatch{op: 'add', path: '/metadata/annotations/rolloutweb.io~1probe', value: 'kept'}]
          : []
---
apiVersion: admissionregistration.k8s.io/$version
kind: MutatingAdmissionPolicyBinding
metadata:
  name: rolloutweb-keep-holds
spec:
  policyName: rolloutweb-keep-holds
  matchResources:
    namespaceSelector: $namespaces
