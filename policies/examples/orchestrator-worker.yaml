# Orchestrator-worker: one agent splits a job and hands out the parts.
# It may keep handing out work for ever, so the whole job gets a budget of calls.
version: 1
tenants: [research]

limits: { maxCallsPerChain: 20 }

agents:
  research/portal:
    identity: { spiffe: spiffe://corp.example/ns/research/sa/portal }
    startsChains: true
  research/orchestrator:
    identity: { spiffe: spiffe://corp.example/ns/research/sa/orchestrator }
    skills:
      investigate: { mayCall: [research/searcher, research/writer] }
  # Workers have no mayCall, so they cannot recruit others.
  research/searcher:
    identity: { spiffe: spiffe://corp.example/ns/research/sa/searcher }
    skills: { search: {} }
  research/writer:
    skills: { write: {} }

allow:
  portal-asks: { from: [research/portal], to: [research/orchestrator] }
  orchestrator-assigns: { from: [research/orchestrator], to: [research/searcher, research/writer] }

tests:
  - path: [research/portal, research/orchestrator/investigate]
    expect: allow
  - name: the twentieth part is handed out
    path: [research/portal, research/orchestrator/investigate, research/searcher/search]
    calls: 19
    expect: allow
  - name: the twenty-first is not
    path: [research/portal, research/orchestrator/investigate, research/writer/write]
    calls: 20
    expect: chain_budget
  - name: a worker cannot see another
    path: [research/portal, research/orchestrator/investigate, research/searcher/search, research/writer/write]
    expect: not_found
