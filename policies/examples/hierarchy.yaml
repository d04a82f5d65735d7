# Hierarchy: each level delegates to the one below.
# Every level is further from what was asked, so the depth is capped.
version: 1
tenants: [ops]

limits: { maxHops: 3 }

agents:
  ops/console:
    identity: { spiffe: spiffe://corp.example/ns/ops/sa/console }
    startsChains: true
  ops/director:
    identity: { spiffe: spiffe://corp.example/ns/ops/sa/director }
    skills:
      set-goal: { mayCall: [ops/manager] }
  ops/manager:
    identity: { spiffe: spiffe://corp.example/ns/ops/sa/manager }
    skills:
      plan-work: { mayCall: [ops/engineer] }
  ops/engineer:
    identity: { spiffe: spiffe://corp.example/ns/ops/sa/engineer }
    skills:
      fix: { mayCall: [ops/assistant] }
  ops/assistant:
    skills: { look-up: {} }

allow:
  console-asks: { from: [ops/console], to: [ops/director, ops/manager] }
  director-delegates: { from: [ops/director], to: [ops/manager] }
  manager-delegates: { from: [ops/manager], to: [ops/engineer] }
  engineer-delegates: { from: [ops/engineer], to: [ops/assistant] }

tests:
  - path: [ops/console, ops/director/set-goal]
    expect: allow
  - path: [ops/console, ops/director/set-goal, ops/manager/plan-work]
    expect: allow
  - path: [ops/console, ops/director/set-goal, ops/manager/plan-work, ops/engineer/fix]
    expect: allow
  - name: the assistant may be hop 3
    path: [ops/console, ops/manager/plan-work, ops/engineer/fix, ops/assistant/look-up]
    expect: allow
  - name: but not hop 4
    path: [ops/console, ops/director/set-goal, ops/manager/plan-work, ops/engineer/fix, ops/assistant/look-up]
    expect: chain_too_deep
