import { expect, test } from 'vitest'
import { chainSum, forgetChainSums } from '../../dist/store/chain-sums.js'
import { heldBy, newStore, ownedTask } from './stores.js'

const DAY = 24 * 3_600_000

export function chainSumContract(settings = () => ({})) {
  test("a chain's total is kept while it has a live ticket or a stored task, and no longer", async () => {
    const store = await (await newStore(settings())).open()
    const now = Date.now()
    const sums = [chainSum('live', 'k', now + 9 * DAY), chainSum('stored', 'k', now), chainSum('over', 'k', now)]
    const names = sums.map(({ name }) => name)
    const add = sums.map((sum) => ({ ...sum, amount: '1.5', max: '2' }))
    await store.transact({ flags: [], sums: names, writes: { unless: [], raise: [], add, decision: 'd' } })
    const [task, record] = [ownedTask(), heldBy('owner', { chainId: 'stored' })]
    await store.claim(task, record)
    const leftAfter = async (days) => {
      await forgetChainSums(store, now + days * DAY)
      return (await store.transact({ flags: [], sums: names })).sums.map((sum) => sum?.amount)
    }
    expect(await leftAfter(2)).toEqual(['1.5', '1.5', undefined])
    expect(await leftAfter(400)).toEqual([undefined, '1.5', undefined])
    await store.remove(task, record)
    expect(await leftAfter(800)).toEqual([undefined, undefined, undefined])
  })
}
