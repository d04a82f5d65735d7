/** Whether `revoke` takes it. Decisions, and the chains of version 0.1, have UUIDs of version 4. */
export const isChainId = (text: string) => /^[\da-f]{8}-[\da-f]{4}-[78][\da-f]{3}-[\da-f]{4}-[\da-f]{12}$/.test(text)
