# An assistant that cannot leak: it reads strangers' mail, looks up salaries, and has another agent send mail.
# Each is useful. Together they let a stranger ask for the salaries and get them, so the chain remembers the first two.
version: 1
tenants: [office]

agents:
  office/portal:
    identity: { oauth: { issuer: corp, client: portal, forPeople: true } }
    startsChains: true
  office/assistant:
    identity: { spiffe: spiffe://corp.example/ns/office/sa/assistant }
    skills:
      help: { mayCall: [office/tools/read-inbox, office/tools/read-salaries, office/writer] }
  office/writer:
    identity: { spiffe: spiffe://corp.example/ns/office/sa/writer }
    skills:
      reply: { mayCall: [office/tools/send-mail] }

mcpServers:
  office/tools:
    tools:
      read-inbox: { marks: [untrusted] }
      read-salaries: { marks: [confidential] }
      send-mail: {}

allow:
  anyone-asks: { from: office/portal, to: office/assistant }
  assistant-works: { from: office/assistant, to: [office/tools/read-inbox, office/tools/read-salaries, office/writer] }
  writer-sends: { from: office/writer, to: office/tools/send-mail }
deny:
  # `within` counts the same person's other chains too, so a new conversation does not clear the marks.
  no-leak: { from: "*", to: office/tools/send-mail, after: [untrusted, confidential], within: 1h }
never:
  # `check` fails, and prints the three calls, if that deny is eased or removed.
  strangers-get-no-salaries:
    from: "*"
    reaches: office/tools/send-mail
    after: [untrusted, confidential]
    within: 1h

tests:
  - path: [office/portal, office/assistant/help]
    expect: allow
  - name: it answers mail
    path: [office/portal, office/assistant/help, office/writer/reply, office/tools/send-mail]
    marks: [untrusted]
    expect: allow
  - name: it mails salaries when no stranger has had a say
    path: [office/portal, office/assistant/help, office/writer/reply, office/tools/send-mail]
    marks: [confidential]
    expect: allow
  - name: after both, it may still read
    path: [office/portal, office/assistant/help, office/tools/read-salaries]
    marks: [untrusted, confidential]
    expect: allow
  - name: after both, no agent in the chain sends mail
    path: [office/portal, office/assistant/help, office/writer/reply, office/tools/send-mail]
    marks: [untrusted, confidential]
    expect: denied
