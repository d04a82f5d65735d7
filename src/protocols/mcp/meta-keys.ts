export const REVISION_KEY = 'io.modelcontextprotocol/protocolVersion'
export const CAPABILITIES_KEY = 'io.modelcontextprotocol/clientCapabilities'
export const RELATED_TASK = 'io.modelcontextprotocol/related-task'
export const TASKS_EXTENSION = 'io.modelcontextprotocol/tasks'
