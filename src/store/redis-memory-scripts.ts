// Lua for marks and sums. Their keys are made from names, which a Cluster allows because all are in one slot.

/** A sum is stored as its amount, its expiry and its decision. Lua's numbers would round, so digits are added as text. */
export const sumFunctions = `
local function aligned(a, b)
  local aWhole, aPart = string.match(a, '^(%d+)%.?(%d*)$')
  local bWhole, bPart = string.match(b, '^(%d+)%.?(%d*)$')
  local width, places = math.max(#aWhole, #bWhole) + 1, math.max(#aPart, #bPart)
  local function pad(whole, part) return string.rep('0', width - #whole) .. whole .. part .. string.rep('0', places - #part) end
  return pad(aWhole, aPart), pad(bWhole, bPart), width
end
local function plus(one, other)
  local a, b, width = aligned(one, other)
  local digits, carry = {}, 0
  for at = #a, 1, -1 do
    local digit = string.byte(a, at) + string.byte(b, at) - 96 + carry
    carry = math.floor(digit / 10)
    digits[#a + 1 - at] = string.char(48 + digit % 10)
  end
  local text = string.reverse(table.concat(digits))
  local whole = string.match(string.sub(text, 1, width), '^0*(%d+)$')
  local part = string.match(string.sub(text, width + 1), '^%d*[1-9]')
  return part and whole .. '.' .. part or whole
end
local function exceeds(one, other)
  local a, b = aligned(one, other)
  for at = 1, #a do
    local difference = string.byte(a, at) - string.byte(b, at)
    if difference ~= 0 then return difference > 0 end
  end
  return false
end
local function readSum(key)
  return string.match(redis.call('GET', key) or '0 0 ', '^(%S+) (%S+) (.*)$')
end
local function raiseSum(key, amount, decision, expiresAt, lifetime)
  local standing, expiry, by = readSum(key)
  local rises = exceeds(amount, standing)
  if rises then standing, by = amount, decision end
  if standing == '0' then return 0 end
  if tonumber(expiry) > tonumber(expiresAt) then expiresAt = expiry end
  local left = redis.call('PTTL', key)
  if left > tonumber(lifetime) then lifetime = string.format('%d', left) end
  redis.call('SET', key, standing .. ' ' .. expiresAt .. ' ' .. by, 'PX', lifetime)
  return rises and 1 or 0
end`

/**
 * A bearer is a member of one sorted set by its `until`, a hash of marks as time and decision, and a set of followers.
 * These need `plan.prefix`.
 */
export const markFunctions = `
local function bearers() return plan.prefix .. 'bearers' end
local function marksKey(name) return plan.prefix .. 'marks ' .. name end
local function followersKey(name) return plan.prefix .. 'followers ' .. name end
local function timeOf(mark) return tonumber(string.match(mark or '-1', '^%S+')) end
local function keep(name, time)
  if tonumber(redis.call('ZSCORE', bearers(), name) or '-1') < tonumber(time) then redis.call('ZADD', bearers(), time, name) end
end
local function readMarks(name, marks)
  local words = redis.call('HGETALL', marksKey(name))
  for at = 1, #words, 2 do marks[words[at]] = words[at + 1] end
  return marks
end
local function spread(waiting, marks)
  while #waiting > 0 do
    local name, gained = table.remove(waiting), 0
    if redis.call('ZSCORE', bearers(), name) then
      for mark, text in pairs(marks) do gained = gained + redis.call('HSETNX', marksKey(name), mark, text) end
    end
    if gained > 0 then
      for _, follower in ipairs(redis.call('SMEMBERS', followersKey(name))) do table.insert(waiting, follower) end
    end
  end
end
local function applyMarking(marking)
  local name, time, marks, own = marking.bearer.name, marking.bearer['until'], {}, plan.now .. ' ' .. plan.decision
  keep(name, time)
  for _, mark in ipairs(marking.set) do marks[mark] = own end
  for _, source in ipairs(marking.from) do
    keep(source, time)
    redis.call('SADD', followersKey(source), name)
    readMarks(source, marks)
  end
  readMarks(name, marks)
  local waiting = { name }
  for _, follower in ipairs(marking.to) do
    keep(follower, time)
    redis.call('SADD', followersKey(name), follower)
    table.insert(waiting, follower)
  end
  spread(waiting, marks)
  if not marking.recent or not next(marks) then return end
  keep(marking.recent.name, marking.recent['until'])
  for _, mark in ipairs(marking.set) do marks[mark] = own end
  for mark, text in pairs(marks) do
    local key = marksKey(marking.recent.name)
    if timeOf(redis.call('HGET', key, mark)) <= tonumber(plan.now) then
      redis.call('HSET', key, mark, plan.now .. string.match(text, ' .*$'))
    end
  end
end`

const upkeep = `
local plan = cjson.decode(ARGV[1])
begin()${markFunctions}`

export const mergeSum = `
begin()${sumFunctions}
return raiseSum(KEYS[1], unpack(ARGV))`

export const mergeBearer = `${upkeep}
keep(plan.name, plan['until'])
for _, follower in ipairs(plan.followers) do
  keep(follower, plan['until'])
  redis.call('SADD', followersKey(plan.name), follower)
end
for mark, text in pairs(plan.marks) do
  if timeOf(redis.call('HGET', marksKey(plan.name), mark)) < timeOf(text) then redis.call('HSET', marksKey(plan.name), mark, text) end
end
spread(redis.call('SMEMBERS', followersKey(plan.name)), readMarks(plan.name, {}))
return 1`

export const renewBearer = `${upkeep}
keep(plan.name, plan['until'])
for _, follower in ipairs(redis.call('SMEMBERS', followersKey(plan.name))) do
  if not redis.call('ZSCORE', bearers(), follower) then redis.call('SREM', followersKey(plan.name), follower) end
end
return 1`

export const removeBearer = `${upkeep}
if tonumber(redis.call('ZSCORE', bearers(), plan.name) or '-1') ~= tonumber(plan['until']) then return 0 end
redis.call('DEL', marksKey(plan.name), followersKey(plan.name))
return redis.call('ZREM', bearers(), plan.name)`
