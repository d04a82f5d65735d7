import { describe } from 'vitest'
import { memoryProperties } from '../properties/chain-memory-suite.js'
import { chainSumContract } from '../support/chain-sum-contract.js'
import { useValkey } from '../support/valkey.js'

describe('what chains remember on two replicas that share Valkey', () => {
  const valkey = useValkey()
  memoryProperties((name) => ({ replicas: 2, store: { url: valkey.url, prefix: `${name}:` } }))
  chainSumContract(() => ({ url: valkey.url }))
})
