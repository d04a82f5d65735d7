import type { Intent } from '../../../policy/facts.js'

/** The eleven operations, by their 1.0 names, whatever the wire calls them. */
export const OPERATIONS = {
  SendMessage: 'work',
  SendStreamingMessage: 'work',
  GetTask: 'observe',
  CancelTask: 'cancel',
  SubscribeToTask: 'observe',
  ListTasks: 'list',
  CreateTaskPushNotificationConfig: 'manage',
  GetTaskPushNotificationConfig: 'manage',
  ListTaskPushNotificationConfigs: 'manage',
  DeleteTaskPushNotificationConfig: 'manage',
  GetExtendedAgentCard: 'card',
} as const satisfies Record<string, Intent>

export type Operation = keyof typeof OPERATIONS

export const isOperation = (name: string): name is Operation => Object.hasOwn(OPERATIONS, name)

export const isStreaming = (operation: Operation) =>
  operation === 'SendStreamingMessage' || operation === 'SubscribeToTask'
