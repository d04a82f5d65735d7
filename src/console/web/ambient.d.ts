/** build.js bundles it as text. */
declare module 'elkjs/lib/elk-worker.min.js' {
  const source: string
  export default source
}

interface Window {
  readonly trustedTypes?: {
    createPolicy(name: string, rules: { createScriptURL(): string }): { createScriptURL(input: string): string }
  }
}
