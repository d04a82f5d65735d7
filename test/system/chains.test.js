import { describe } from 'vitest'
import { chainProperties } from '../properties/chain-suite.js'
import { useValkey } from '../support/valkey.js'

describe('chains on two replicas that share Valkey', () => {
  const valkey = useValkey()
  chainProperties((seed) => ({ replicas: 2, store: { url: valkey.url, prefix: `${seed}:` } }))
})
