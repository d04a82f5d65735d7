# Map-reduce: one job fans out over many shards, and one agent combines the results.
# Fan-out multiplies, so all branches share one budget, which their tool calls spend too.
version: 1
tenants: [data]

# A hundred mappers, one read each, and the reducer.
limits: { maxHops: 2, maxCallsPerChain: 201, chainLifetime: 1h }

agents:
  data/scheduler:
    identity: { spiffe: spiffe://corp.example/ns/data/sa/scheduler }
    startsChains: true
  data/coordinator:
    identity: { spiffe: spiffe://corp.example/ns/data/sa/coordinator }
    skills:
      run: { mayCall: [data/mapper, data/reducer] }
  data/mapper:
    identity: { spiffe: spiffe://corp.example/ns/data/sa/mapper }
    skills:
      map: { mayCall: [data/shards/read] }
  data/reducer:
    skills: { reduce: {} }

mcpServers:
  data/shards:
    tools: { read: {} }

allow:
  scheduler-starts: { from: [data/scheduler], to: [data/coordinator] }
  coordinator-fans-out: { from: [data/coordinator], to: [data/mapper, data/reducer] }
  mappers-read: { from: [data/mapper], to: [data/shards/read] }

tests:
  - path: [data/scheduler, data/coordinator/run]
    expect: allow
  - name: a tool call is not a hop
    path: [data/scheduler, data/coordinator/run, data/mapper/map, data/shards/read]
    expect: allow
  - name: the reducer is the last call
    path: [data/scheduler, data/coordinator/run, data/reducer/reduce]
    calls: 200
    expect: allow
  - name: a branch cannot spend what the others have used
    path: [data/scheduler, data/coordinator/run, data/mapper/map, data/shards/read]
    calls: 201
    expect: chain_budget
