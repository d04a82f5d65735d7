# Pipeline: each stage hands its result to the next.
# A stage may skip the one that checks it, so each skill names its one successor in mayCall.
version: 1
tenants: [press]

limits: { maxHops: 3 }

agents:
  press/desk:
    identity: { spiffe: spiffe://corp.example/ns/press/sa/desk }
    startsChains: true
  press/editor:
    identity: { spiffe: spiffe://corp.example/ns/press/sa/editor }
    dispatch: by-skill
    skills:
      draft: { mayCall: [press/reviewer/review] }
      retract: { mayCall: [press/publisher/take-down] }
  press/reviewer:
    identity: { spiffe: spiffe://corp.example/ns/press/sa/reviewer }
    skills:
      review: { mayCall: [press/publisher/publish] }
  press/publisher:
    dispatch: by-skill
    skills: { publish: {}, take-down: {} }

allow:
  desk-commissions: { from: [press/desk], to: [press/editor] }
  editor-hands-on: { from: [press/editor], to: [press/reviewer, press/publisher/take-down] }
  reviewer-releases: { from: [press/reviewer], to: [press/publisher/publish] }

tests:
  - path: [press/desk, press/editor/draft]
    expect: allow
  - path: [press/desk, press/editor/draft, press/reviewer/review]
    expect: allow
  - path: [press/desk, press/editor/draft, press/reviewer/review, press/publisher/publish]
    expect: allow
  - name: a draft cannot skip review
    path: [press/desk, press/editor/draft, press/publisher/publish]
    expect: not_allowed
  - name: nor take an article down, though its editor can
    path: [press/desk, press/editor/draft, press/publisher/take-down]
    expect: not_delegable
  - name: a stage cannot start a run of its own
    path: [press/reviewer, press/publisher/publish]
    expect: chain_required
