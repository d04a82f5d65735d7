import type { A2aVersion } from '../../../core/a2a.js'
import type { JsonObject } from '../../../core/json.js'
import type { Operation } from './operations.js'

export interface RestRoute {
  readonly operation: Operation
  readonly methods: readonly string[]
  readonly template: string
  /** The parameters that the path carries, in order. */
  readonly fields: readonly string[]
  /** Captures a leading segment (`v1`, or a tenant), then the fields. */
  readonly pattern: RegExp
}

const CONFIGS = '/tasks/{taskId}/pushNotificationConfigs'
const TABLE: [Operation, methods: string, template: string][] = [
  ['SendMessage', 'POST', '/message:send'],
  ['SendStreamingMessage', 'POST', '/message:stream'],
  ['GetTask', 'GET', '/tasks/{id}'],
  ['ListTasks', 'GET', '/tasks'],
  ['CancelTask', 'POST', '/tasks/{id}:cancel'],
  // The proto says GET and the prose says POST.
  ['SubscribeToTask', 'POST GET', '/tasks/{id}:subscribe'],
  ['CreateTaskPushNotificationConfig', 'POST', CONFIGS],
  ['ListTaskPushNotificationConfigs', 'GET', CONFIGS],
  ['GetTaskPushNotificationConfig', 'GET', `${CONFIGS}/{id}`],
  ['DeleteTaskPushNotificationConfig', 'DELETE', `${CONFIGS}/{id}`],
  ['GetExtendedAgentCard', 'GET', '/extendedAgentCard'],
]
const FIELD = /\{(\w+)\}/g

const compile = (table: typeof TABLE): RestRoute[] =>
  table.map(([operation, methods, template]) => ({
    operation,
    methods: methods.split(' '),
    template,
    fields: [...template.matchAll(FIELD)].map(([, field = '']) => field),
    pattern: new RegExp(`^(?:/(?!tasks/)([\\w.-]+))?${template.replace(FIELD, '([^/:]+)')}$`),
  }))

export const REST_ROUTES: Record<A2aVersion, readonly RestRoute[]> = {
  '1.0': compile(TABLE),
  '0.3': compile(
    TABLE.map(([operation, methods, path]) => [operation, methods, path.replace('extendedAgentCard', 'card')]),
  ),
}

export const isRestPath = (path: string) =>
  Object.values(REST_ROUTES).some((routes) => routes.some(({ pattern }) => pattern.test(path)))

/** Some servers decode a path before they route it, so no escaping makes these safe. */
export const fitsInPath = (id: unknown) => typeof id === 'string' && !/^\.{0,2}$|[/\\:%;]/.test(id)

export const fillPath = ({ template }: RestRoute, params: JsonObject) =>
  template.replace(FIELD, (_, field: string) => encodeURIComponent(String(params[field])))
