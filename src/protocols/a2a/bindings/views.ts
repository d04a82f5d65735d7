// What the gateway reads of A2A's JSON. Content, data, artifacts and others' metadata go on unread.
import { FLAT, UNOPENED, View, viewing } from '../../../core/json/view.js'

const WEBHOOKS = 'taskPushNotificationConfig pushNotificationConfig pushNotification config'

/** For a JSON-RPC envelope, or for the params that are a REST call's body. */
export function requestView(partData: View | typeof UNOPENED = UNOPENED): View {
  const metadata = new View({}, ['hopward', 'skillId', 'data_part_compat'])
  const part = new View({ metadata, data: partData, ...viewing('text raw url', UNOPENED) })
  const view = new View({ metadata, referenceTaskIds: FLAT, ...viewing('parts content', part) })
  return view.opening(viewing(`params message request configuration ${WEBHOOKS}`, view))
}

const earlierMessage = new View(
  { referenceTaskIds: FLAT, metadata: new View({ hopward: new View({}, ['decisionId']) }, []) },
  ['taskId', 'contextId'],
)

export const REPLY_VIEW = new View({
  referenceTaskIds: FLAT,
  history: earlierMessage,
  ...viewing('pushNotificationConfig config', FLAT),
  details: new View({}, ['reason']),
})
REPLY_VIEW.opening(
  viewing('result error task tasks configs message msg update statusUpdate artifactUpdate status', REPLY_VIEW),
)
