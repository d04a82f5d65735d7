# Blackboard: specialists never talk to each other, and work on one shared board.
# Whoever writes there steers the rest, so the agent that reads outside text may never write a conclusion.
version: 1
tenants: [fraud]

agents:
  fraud/controller:
    identity: { spiffe: spiffe://corp.example/ns/fraud/sa/controller }
    startsChains: true
  fraud/web-reader:
    identity: { spiffe: spiffe://corp.example/ns/fraud/sa/web-reader }
    skills:
      gather: { mayCall: [fraud/board/add-clue] }
  fraud/analyst:
    identity: { spiffe: spiffe://corp.example/ns/fraud/sa/analyst }
    skills:
      assess: { mayCall: [fraud/board/read, fraud/board/conclude] }

mcpServers:
  fraud/board:
    tools: { read: {}, add-clue: {}, conclude: {} }

allow:
  controller-wakes: { from: [fraud/controller], to: [fraud/web-reader, fraud/analyst] }
  reader-adds-clues: { from: [fraud/web-reader], to: [fraud/board/add-clue] }
  analyst-concludes: { from: [fraud/analyst], to: [fraud/board/read, fraud/board/conclude] }

# `hopward check` fails on any later grant that would break this, through any chain.
never:
  outside-text-concludes-nothing: { from: [fraud/web-reader], reaches: [fraud/board/conclude] }

tests:
  - path: [fraud/controller, fraud/web-reader/gather]
    expect: allow
  - path: [fraud/controller, fraud/web-reader/gather, fraud/board/add-clue]
    expect: allow
  - path: [fraud/controller, fraud/analyst/assess, fraud/board/conclude]
    expect: allow
  - name: the reader cannot conclude
    path: [fraud/controller, fraud/web-reader/gather, fraud/board/conclude]
    expect: not_allowed
