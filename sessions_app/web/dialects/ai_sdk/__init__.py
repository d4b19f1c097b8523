"""The UI message stream of the AI SDK, for `useChat`."""
