// The steps that must be atomic on a shared store. Records stay text here, because cjson would round their numbers.

const claim = `
local standing = redis.call('GET', KEYS[1])
if standing then return standing end
redis.call('SET', KEYS[1], ARGV[1])
if KEYS[2] then redis.call('ZADD', KEYS[2], ARGV[2], ARGV[3]) end
return ARGV[1]`

const replace = `
local standing = redis.call('GET', KEYS[1])
if standing ~= ARGV[1] then return standing end
redis.call('SET', KEYS[1], ARGV[2])
return false`

const remove = `
local standing = cjson.decode(redis.call('GET', KEYS[1]) or '{}')
if standing.owner ~= ARGV[1] or standing.createdAt ~= tonumber(ARGV[2]) then return 0 end
if KEYS[2] then redis.call('ZREM', KEYS[2], ARGV[3]) end
return redis.call('DEL', KEYS[1])`

const raise = `
local new = 0
for _, key in ipairs(KEYS) do
  local isNew = redis.call('SETNX', key, ARGV[1])
  if isNew == 1 and ARGV[2] then redis.call('PEXPIRE', key, ARGV[2]) end
  new = new + isNew
end
return new`

// The keys are the flags to read, the flags to raise, the counter and the record, in that order.
const transact = `
local plan = cjson.decode(ARGV[1])
local reads, write, found = #plan.blocking, plan.write, { 0, 0 }
local counter, record = KEYS[reads + plan.raises + 1], KEYS[#KEYS]
for at = 1, reads do
  found[at + 2] = redis.call('EXISTS', KEYS[at])
  if found[at + 2] == 1 and plan.blocking[at] then write = false end
end
if plan.limit then
  found[1] = tonumber(redis.call('GET', counter) or '0')
  if found[1] >= plan.limit then write = false end
end
local standing = plan.record and redis.call('GET', record)
if standing then
  local owner = cjson.decode(standing).owner
  found[2] = 1
  for _, own in ipairs(plan.owners) do if own == owner then found[2] = 0 end end
end
if not write or found[2] == 1 then return found end

for at = reads + 1, reads + plan.raises do redis.call('SETNX', KEYS[at], plan.now) end
if plan.limit then
  redis.call('INCR', counter)
  redis.call('PEXPIRE', counter, plan.lifetime)
end
if plan.record then redis.call('SETNX', record, plan.record) end
return found`

export const SCRIPTS = {
  claim: { lua: claim },
  replace: { lua: replace },
  remove: { lua: remove },
  raise: { lua: raise },
  transact: { lua: transact },
}

type Script<Reply> = (keyCount: number, ...words: (string | number)[]) => Promise<Reply>

export interface Scripts {
  /** The text that stands. */
  claim: Script<string>
  /** The text that stands, if it is not the expected one. */
  replace: Script<string | null>
  remove: Script<number>
  /** How many were new. */
  raise: Script<number>
  /** The count, whether the record is another's, and whether each flag is raised. */
  transact: Script<number[]>
}
