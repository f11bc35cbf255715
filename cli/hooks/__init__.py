"""moot inside Claude Code, Codex and Gemini CLI: their hooks, and the settings that bring them."""
