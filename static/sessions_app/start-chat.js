// No module imports this one: a host's static storage may give it a hashed name, and the others not.
import "./chat/chat.js";
