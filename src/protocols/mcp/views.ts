// What the gateway reads of MCP's messages. Arguments, content and schemas go on unread.
import { FLAT, View, viewing } from '../../core/json/view.js'
import { CAPABILITIES_KEY, RELATED_TASK, REVISION_KEY, TASKS_EXTENSION } from './meta-keys.js'

const only = (...names: string[]) => new View({}, names)

const capabilities = new View({ extensions: only(TASKS_EXTENSION) }, [])
const clientMeta = new View({ [RELATED_TASK]: FLAT, [CAPABILITIES_KEY]: capabilities }, [
  REVISION_KEY,
  'baggage',
  'progressToken',
  '__proto__',
])
const filters = new View(viewing('resourceSubscriptions taskIds', FLAT))

export const CLIENT_VIEW = new View({ params: new View({ _meta: clientMeta, ref: FLAT, notifications: filters }) })

const _meta = new View({ [RELATED_TASK]: only('taskId') }, [])

export const SERVER_VIEW = new View({
  params: new View({ _meta }),
  error: new View({ data: new View({ supported: FLAT }, []) }),
  result: new View({
    _meta,
    supportedVersions: FLAT,
    task: only('taskId', 'status'),
    tasks: only('taskId'),
    ...viewing('tools prompts', only('name')),
    resources: only('uri'),
    resourceTemplates: only('uriTemplate'),
  }),
})
