"""The words by which a hook tells moot's own prompts from a person's."""

PAGE_OPENING = 'moot Page ("|" quotes senders)'
# This is all that is typed where the hook of a prompt attaches the Page.
SHORT_HINT = "moot: new mail"
HOW_TO_READ = "Read: moot page"
