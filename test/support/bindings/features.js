/** What every TypeScript SDK does, and some Python ones do not. index.js explains each. */
export const USUAL_FEATURES = [
  'subscribeSnapshot',
  'listWebhooks',
  'errorKinds',
  'agentErrorKinds',
  'cancelEvent',
  'checksMessageId',
  'readsInlineWebhook',
]
