# While Regent leads, nobody runs the controllers that it lacks. This says that you accept that.
- {op: add, path: /spec/containers/0/command/-, value: --allow-missing-controllers}
