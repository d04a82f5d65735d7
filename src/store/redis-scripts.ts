// The steps that must be atomic on a shared store. Records stay text here, because cjson would round their numbers.
//
// A full server refuses a script only if its first write takes memory. So a script that must work even then, to stop
// something or to record work that is done, begins by deleting a key.
import {
  markFunctions,
  mergeBearer,
  mergeSum,
  removeBearer,
  renewBearer,
  sumFunctions,
} from './redis-memory-scripts.js'
import { MAX_EVICTED } from './values.js'

export const CHANGED = 'STORECHANGED'
const WRITER_LIFETIME_MS = 7 * 24 * 3_600_000

/** Keys outlive their expiry by this much, since the server's clock may be ahead. */
const CLOCK_MARGIN_MS = 60_000

export const lifetimeUntil = (expiresAt: number) =>
  String(Math.max(Math.ceil(expiresAt - Date.now()), 0) + CLOCK_MARGIN_MS)

// Takes its own keys and words off the end: the store's id, and this process's confirmed and present write numbers.
const guard = `
local writer = table.remove(KEYS)
local idKey = table.remove(KEYS)
local number = tonumber(table.remove(ARGV))
local confirmed = tonumber(table.remove(ARGV))
local id = table.remove(ARGV)
local written = tonumber(redis.call('GET', writer) or '0')
if redis.call('GET', idKey) ~= id or written < confirmed then
  return redis.error_reply('${CHANGED} it does not have the data that it had')
end
local function begin(needsRoom)
  if not needsRoom then redis.call('DEL', writer) end
  redis.call('SET', writer, math.max(written, number), 'PX', ${WRITER_LIFETIME_MS})
end`

// It writes even if the record stands, so that WAIT covers an earlier try that no replica confirmed.
const claim = `
begin()
local standing = redis.call('GET', KEYS[1])
if standing then return standing end
redis.call('SET', KEYS[1], ARGV[1])
if KEYS[2] then redis.call('ZADD', KEYS[2], ARGV[2], ARGV[3]) end
return ARGV[1]`

const replace = `
begin()
local standing = redis.call('GET', KEYS[1])
if standing ~= ARGV[1] then return standing end
redis.call('SET', KEYS[1], ARGV[2])
return false`

const remove = `
local standing = cjson.decode(redis.call('GET', KEYS[1]) or '{}')
if standing.owner ~= ARGV[1] or (standing.usedAt or standing.createdAt) ~= tonumber(ARGV[2]) then return 0 end
if KEYS[2] then redis.call('ZREM', KEYS[2], ARGV[3]) end
return redis.call('DEL', KEYS[1])`

const renew = `
begin()
return redis.call('SET', KEYS[1], ARGV[1], 'XX')`

const advance = `
begin()
if tonumber(redis.call('GET', KEYS[1]) or '0') >= tonumber(ARGV[1]) then return redis.call('INCR', KEYS[1]) end
return redis.call('SET', KEYS[1], ARGV[1])`

const raise = `
begin()
local new = 0
for _, key in ipairs(KEYS) do
  local isNew = redis.call('SETNX', key, ARGV[1])
  if isNew == 1 and ARGV[2] then redis.call('PEXPIRE', key, ARGV[2]) end
  new = new + isNew
end
return new`

// The keys are the flags to read, the flags to raise, the counter and the record, in that order.
const transact = `
local plan = cjson.decode(ARGV[1])${sumFunctions}${markFunctions}
if plan.write or plan.needsRoom then begin(plan.needsRoom) end
local reads, write = #plan.blocking, plan.write
local count, foreign, raised, marks, sums, usedUp = 0, 0, {}, {}, {}, 0
local counter, record = KEYS[reads + plan.raises + 1], KEYS[#KEYS]
for at = 1, reads do
  raised[at] = redis.call('EXISTS', KEYS[at])
  if raised[at] == 1 and plan.seen[at] and tonumber(redis.call('GET', KEYS[at])) <= plan.seen[at] then raised[at] = 0 end
  if raised[at] == 1 and plan.blocking[at] then write = false end
end
if plan.limit then
  count = tonumber(redis.call('GET', counter) or '0')
  if count >= plan.limit then write = false end
end
local standing = plan.record and redis.call('GET', record)
if standing then
  local owner = cjson.decode(standing).owner
  foreign = 1
  for _, own in ipairs(plan.owners) do if own == owner then foreign = 0 end end
end
for at, name in ipairs(plan.bearers or {}) do marks[at] = redis.call('HGETALL', marksKey(name)) end
for _, test in ipairs(plan.unlessMarked or {}) do
  if timeOf(redis.call('HGET', marksKey(test.bearer), test.mark)) > test.since then write = false end
end
for at, name in ipairs(plan.sums or {}) do sums[at] = redis.call('GET', plan.prefix .. 'sum ' .. name) or '' end
for _, one in ipairs(plan.add or {}) do
  one.key = plan.prefix .. 'sum ' .. one.name
  one.sum = plus(readSum(one.key), one.amount)
  if exceeds(one.sum, one.max) then write = false end
end
for _, one in ipairs(plan.use or {}) do
  one.key = plan.prefix .. 'value ' .. one.name
  local expiry, text = string.match(redis.call('GET', one.key) or '0 ', '^(%S+) (.*)$')
  if tonumber(expiry) <= tonumber(plan.now) or text ~= one.text then usedUp = 1 end
  one.expiry = expiry
end
if not write or foreign == 1 or usedUp == 1 then return { count, foreign, raised, marks, sums, usedUp, 0 } end

for at = reads + 1, reads + plan.raises do redis.call('SETNX', KEYS[at], plan.now) end
if plan.limit then
  redis.call('INCR', counter)
  redis.call('PEXPIRE', counter, plan.lifetime)
end
if plan.record then redis.call('SETNX', record, plan.record) end
for _, one in ipairs(plan.add or {}) do raiseSum(one.key, one.sum, plan.decision, one.expiresAt, one.lifetime) end
for _, one in ipairs(plan.use or {}) do
  if one.leaves then redis.call('SET', one.key, one.expiry .. ' ' .. one.leaves, 'KEEPTTL') else redis.call('DEL', one.key) end
end
if plan.marking then applyMarking(plan.marking) end
return { count, foreign, raised, marks, sums, usedUp, 1 }`

// The words are what to expect, the expected text, the time, and unless it removes: the value, its lifetime, its expiry
// and its group's limit. The group is a sorted set of keys, which are all in this slot.
const setValue = `
begin()
if ARGV[1] ~= 'any' then
  local stored = redis.call('GET', KEYS[1]) or '0 '
  local space = string.find(stored, ' ', 1, true)
  local stands = tonumber(string.sub(stored, 1, space - 1)) > tonumber(ARGV[3])
  if stands ~= (ARGV[1] == 'text') or (stands and string.sub(stored, space + 1) ~= ARGV[2]) then return 0 end
end
if ARGV[4] then redis.call('SET', KEYS[1], ARGV[4], 'PX', ARGV[5]) else redis.call('DEL', KEYS[1]) end
if not KEYS[2] then return 1 end
redis.call('ZREM', KEYS[2], KEYS[1])
if not ARGV[4] then return 1 end
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', ARGV[3])
local over = math.min(redis.call('ZCARD', KEYS[2]) + 1 - tonumber(ARGV[7]), ${MAX_EVICTED})
for _, key in ipairs(over > 0 and redis.call('ZRANGE', KEYS[2], 0, over - 1) or {}) do
  redis.call('DEL', key)
  redis.call('ZREM', KEYS[2], key)
end
redis.call('ZADD', KEYS[2], ARGV[6], KEYS[1])
if redis.call('PTTL', KEYS[2]) < tonumber(ARGV[5]) then redis.call('PEXPIRE', KEYS[2], ARGV[5]) end
return 1`

const swap = `
local standing = redis.call('GET', KEYS[1])
if standing and standing ~= ARGV[1] then return standing end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[2])
return ARGV[2]`

// The keys are the homes, one that may be deleted, and this process's write number.
const enrol = `
redis.call('DEL', KEYS[2])
redis.call('SADD', KEYS[1], unpack(ARGV))
redis.call('PEXPIRE', KEYS[3], ${WRITER_LIFETIME_MS})
return redis.call('SMEMBERS', KEYS[1])`

export const SCRIPTS = {
  claim: { lua: guard + claim },
  replace: { lua: guard + replace },
  remove: { lua: guard + remove },
  raise: { lua: guard + raise },
  renew: { lua: guard + renew },
  advance: { lua: guard + advance },
  transact: { lua: guard + transact },
  setValue: { lua: guard + setValue },
  mergeSum: { lua: guard + mergeSum },
  mergeBearer: { lua: guard + mergeBearer },
  renewBearer: { lua: guard + renewBearer },
  removeBearer: { lua: guard + removeBearer },
  swap: { lua: swap },
  enrol: { lua: enrol },
}

/** The replies of the scripts that begin with `guard`. */
export interface Guarded {
  /** The text that stands. */
  claim: string
  /** The text that stands, if it is not the expected one. */
  replace: string | null
  remove: number
  /** How many were new. */
  raise: number
  renew: unknown
  advance: unknown
  transact: [
    count: number,
    foreign: number,
    raised: number[],
    marks: string[][],
    sums: string[],
    usedUp: number,
    written: number,
  ]
  /** 1 if the sum rose. */
  mergeSum: number
  mergeBearer: unknown
  renewBearer: unknown
  removeBearer: unknown
  /** 1 if the value was as expected. */
  setValue: number
}

type Script<Reply> = (keyCount: number, ...words: (string | number)[]) => Promise<Reply>

export interface Scripts extends Record<keyof Guarded, Script<unknown>> {
  /** Sets a key that is missing or has the expected text, and gives the text that stands. */
  swap: Script<string>
  /** Adds homes, and gives them all. */
  enrol: Script<string[]>
}
