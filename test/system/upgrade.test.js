import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { describe } from 'vitest'
import { fixture, upgradeContract } from '../support/upgrade.js'
import { useValkey } from '../support/valkey.js'

describe('Valkey', () => {
  const valkey = useValkey()
  upgradeContract({
    exportFile: 'valkey-export.jsonl',
    store: () => ({ url: valkey.url, prefix: `${randomUUID()}:` }),
    async install({ store: { prefix } }) {
      for (const [key, value] of Object.entries(JSON.parse(readFileSync(fixture('valkey-keys.json'), 'utf8')))) {
        // ZADD takes the score before its member.
        if (Array.isArray(value)) await valkey.admin.zadd(prefix + key, ...value.toReversed())
        else await valkey.admin.set(prefix + key, value)
      }
    },
    formatOf: async ({ store: { prefix } }) => Number(await valkey.admin.get(`${prefix}format`)),
  })
})
