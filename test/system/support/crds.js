// Stand-ins for other projects' CRDs, written from their API references. Each knows only the fields that deploy/ uses.
const text = { type: 'string' }
const object = (properties, required) => ({ type: 'object', properties, required })
const array = (items) => ({ type: 'array', minItems: 1, items })
const selector = object({ matchLabels: { type: 'object', additionalProperties: text } })

function crd(group, kind, spec) {
  const plural = `${kind.toLowerCase()}s`
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    // Groups under k8s.io are refused without this annotation.
    metadata: { name: `${plural}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved, for tests' } },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: object({ spec }, ['spec']) } }],
    },
  }
}

const endpoints = array(object({ port: text, path: text, interval: text }))
const parentRefs = array(object({ name: text, namespace: text, sectionName: text }, ['name']))
const backendRefs = array(object({ name: text, port: { type: 'integer' } }, ['name', 'port']))
const rules = array(object({ backendRefs }, ['backendRefs']))
const mtls = object({ mode: { ...text, enum: ['UNSET', 'DISABLE', 'PERMISSIVE', 'STRICT'] } })

const party = (name, fields) => array(object({ [name]: object(fields) }))
const accessRules = array(
  object({
    from: party('source', {
      principals: array(text),
      notPrincipals: array(text),
      notNamespaces: array(text),
      notIpBlocks: array(text),
    }),
    to: party('operation', { ports: array(text), notPorts: array(text) }),
  }),
)

export const crds = [
  crd(
    'monitoring.coreos.com',
    'ServiceMonitor',
    object({ jobLabel: text, selector, endpoints }, ['selector', 'endpoints']),
  ),
  crd(
    'gateway.networking.k8s.io',
    'TLSRoute',
    object({ parentRefs, hostnames: array(text), rules }, ['hostnames', 'rules']),
  ),
  crd('security.istio.io', 'PeerAuthentication', object({ selector, mtls })),
  crd('security.istio.io', 'AuthorizationPolicy', object({ selector, action: text, rules: accessRules })),
]
