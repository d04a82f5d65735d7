apiVersion: v2
name: hopward
description: A zero-trust authorization gateway in front of A2A agents and MCP servers
type: application
version: 0.2.0
appVersion: 0.2.0
