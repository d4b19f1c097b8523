// A double click would send the form again, and the browser would drop the one reply that holds the secret.

const PATIENCE_MS = 5000;
let sentAt = -Infinity;

document.querySelector("#token_form").addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < PATIENCE_MS) event.preventDefault();
  else sentAt = event.timeStamp;
});
