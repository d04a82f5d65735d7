import { describe } from 'vitest'
import { handleProperties } from '../properties/handle-suite.js'
import { useValkey } from '../support/valkey.js'

describe('handles on two replicas that share Valkey', () => {
  const valkey = useValkey()
  handleProperties(() => ({ url: valkey.url }))
})
