apiVersion: v2
name: hopward
description: A zero-trust authorization gateway in front of A2A agents and MCP servers
type: application
version: 0.1.0
appVersion: 0.1.0
