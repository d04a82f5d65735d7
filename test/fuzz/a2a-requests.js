// Sound requests for each binding, and what to spoil them with. Words in capitals stand for ids.

export const HOOKS = 'https://hooks.retail.test/a2a/'
const hook = { id: 'hook', url: `${HOOKS}in` }
const badHook = { id: 'hook', url: 'https://elsewhere.test/' }
const tasks = ['$OWN', '$SECOND', '$FOREIGN', '$FOREIGN', ' $FOREIGN', ['$FOREIGN'], '', null]
const hooks = [hook, badHook, { ...hook, taskId: '$FOREIGN' }, { pushNotificationConfig: badHook }, null]
const large = { amount: 20000 }
const parts = [[{ data: large }], [{ kind: 'data', data: large }], [{ data: { data: large } }], [{ text: 'a' }], []]
const names = ['tasks/$FOREIGN', 'tasks/$FOREIGN/pushNotificationConfigs/hook', 'tasks/$OWN']
const messages = [{ messageId: 'm', role: 'ROLE_USER', taskId: '$FOREIGN', parts: parts[0], content: parts[2] }]

export const VOCABULARY = {
  method: ['GetTask', 'CancelTask', 'SendMessage', 'tasks/get', 'tasks/cancel', 'message/send'],
  id: tasks,
  taskId: tasks,
  referenceTaskIds: [['$FOREIGN'], ['$SECOND'], ['$OWN', '$FOREIGN'], '$FOREIGN', [['$FOREIGN']]],
  sessionId: ['$THEIRS'],
  contextId: ['$THEIRS', 'mine', ['$THEIRS'], ''],
  skillId: ['refund', 'track-order', 'place-order', ['refund'], '', null],
  metadata: [{ skillId: 'refund' }, { skillId: 'track-order' }, { data_part_compat: true }, {}],
  data_part_compat: [true, 'false', 0],
  amount: [20000, 9999, -1, 0.5, '20000', [20000], null],
  data: [large, { amount: 7 }, { data: large }, { amount: 1, value: large }, null],
  value: [large],
  text: ['a', '', null],
  kind: ['data', 'text', 'file', '', null],
  type: ['data', 'text'],
  parts,
  content: [...parts, { $case: 'data', value: large }],
  message: messages,
  request: messages,
  url: [badHook.url, `${HOOKS}other`, `${HOOKS}../out`, [badHook.url], ''],
  taskPushNotificationConfig: hooks,
  pushNotificationConfig: hooks,
  pushNotification: hooks,
  config: hooks,
  configuration: ['taskPushNotificationConfig', 'pushNotificationConfig', 'pushNotification'].flatMap((key) => [
    { [key]: badHook },
    { [key]: hook },
  ]),
  name: names,
  parent: names,
  tenant: ['retail/inventory', 'tasks'],
  ['__proto__']: [{ taskId: '$FOREIGN', skillId: 'refund', ...large }],
}

export const NEIGHBOURS = {
  messageId: ['taskId', 'taskId', 'contextId', 'referenceTaskIds', 'referenceTaskIds'],
  message: ['configuration', 'metadata'],
  url: ['taskId', 'config', 'configuration'],
  amount: ['value'],
  pushNotificationConfig: ['name', 'parent', 'configuration'],
}

/** A first message, one with a webhook, a context and a reference, and a follow-up. */
const sends = (fields, hookField) => {
  const message = { messageId: 'm', metadata: { skillId: 'place-order' }, ...fields }
  return [
    { message },
    { message: { ...message, contextId: 'mine', referenceTaskIds: ['$SECOND'] }, configuration: { [hookField]: hook } },
    { message: { ...message, taskId: '$OWN' } },
  ]
}
const data = { amount: 10 }
const sendsV1 = sends({ role: 'ROLE_USER', parts: [{ text: 'a' }, { data }] }, 'taskPushNotificationConfig')
const sendsV03 = sends({ kind: 'message', role: 'user', parts: [{ kind: 'data', data }] }, 'pushNotificationConfig')
const sendsProto = sends({ role: 'ROLE_USER', content: [{ text: 'a' }, { data: { data } }] }, 'pushNotification')
const each = (names, bodies) => names.flatMap((name) => bodies.map((body) => [name, body]))

export const CALLS_V1 = [
  ...each(['SendMessage', 'SendStreamingMessage'], sendsV1),
  ...each(['GetTask', 'CancelTask', 'SubscribeToTask'], [{ id: '$OWN' }]),
  ...each(['GetTaskPushNotificationConfig', 'DeleteTaskPushNotificationConfig'], [{ taskId: '$OWN', id: 'hook' }]),
  ['CreateTaskPushNotificationConfig', { taskId: '$OWN', ...hook }],
  ['ListTaskPushNotificationConfigs', { taskId: '$OWN' }],
  ['ListTasks', { contextId: 'unused', pageSize: 1 }],
]

export const CALLS_V03 = [
  ...each(['message/send', 'message/stream'], sendsV03),
  ...each(['tasks/get', 'tasks/cancel', 'tasks/resubscribe', 'tasks/pushNotificationConfig/list'], [{ id: '$OWN' }]),
  ...each(
    ['tasks/pushNotificationConfig/get', 'tasks/pushNotificationConfig/delete'],
    [{ id: '$OWN', pushNotificationConfigId: 'hook' }],
  ),
  ['tasks/pushNotificationConfig/set', { taskId: '$OWN', pushNotificationConfig: hook }],
]

const CONFIGS = '/tasks/$OWN/pushNotificationConfigs'
const restCalls = (messages, newHooks) => [
  ...each(['POST /message:send', 'POST /message:stream'], messages),
  ...each(['GET /tasks/$OWN', 'POST /tasks/$OWN:cancel', 'POST /tasks/$OWN:subscribe'], [{}]),
  ...each([`GET ${CONFIGS}`, `GET ${CONFIGS}/hook`, `DELETE ${CONFIGS}/hook`], [{}]),
  ...each([`POST ${CONFIGS}`], newHooks),
]
const named = { name: 'tasks/$OWN/pushNotificationConfigs/hook', pushNotificationConfig: hook }

export const REST_V1 = [...restCalls(sendsV1, [hook]), ['GET /tasks', { contextId: 'unused', pageSize: 1 }]]
export const REST_V03 = restCalls(sendsProto, [named, { parent: 'tasks/$OWN', config: named }])
