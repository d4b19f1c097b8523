// No module imports this one: a host's static storage may give it a hashed name, and the others not.
import "./chat/chat.js";
// Named here so that the deepest and largest modules load without waiting for those above them.
import "./markdown/parser.js";
import "./vendor/markdown-it/markdown-it.esm.min.js";
import "./vendor/get-east-asian-width/lookup.js";
