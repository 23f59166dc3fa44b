// The form that asks for the API key.

/** @import { FormValues } from "../components/controls.js" */

import { getApiKey, setApiKey } from "../api/api-key.js";
import { sendRequest } from "../api/client.js";
import { renderField, renderForm, renderSubmitButton } from "../components/controls.js";
import { renderLogo } from "../components/shell.js";
import { h, replaceContent } from "../core/dom.js";

// An HTTP header cannot carry other characters.
const PRINTABLE_ASCII = /^[ -~]+$/;

/**
 * Shows the form in `root`, and resolves once a valid key is stored.
 * @param {HTMLElement} root
 * @returns {Promise<void>}
 */
export function promptForApiKey(root) {
  const errorText = h(
    "p.error",
    { role: "alert" },
    getApiKey() && "The key that this browser had no longer works.",
  );
  const keyInput = h("input", {
    type: "password",
    name: "key",
    required: true,
    autocomplete: "current-password",
  });
  setApiKey(null);
  return new Promise((resolve) => {
    /** @param {FormValues} values */
    async function submitKey(values) {
      const key = values.key.trim();
      setApiKey(PRINTABLE_ASCII.test(key) ? key : null, Boolean(values.remember));
      const { scope } = await sendRequest("get", "/v1/access");
      if (scope) {
        resolve();
        return;
      }
      setApiKey(null);
      errorText.textContent = "That key is not valid here.";
      keyInput.select();
    }
    const form = renderForm(
      { class: "card stack login-form" },
      submitKey,
      h("h1.brand", renderLogo(), "Podoba"),
      h(
        "p.muted",
        "This server needs an API key. Whoever runs it set the keys in PODOBA_API_KEYS.",
      ),
      h("input", { hidden: true, autocomplete: "username", value: "podoba" }),
      renderField("API key", keyInput),
      h(
        "label.checkbox",
        h("input", { type: "checkbox", name: "remember" }),
        "Remember it on this device",
      ),
      errorText,
      renderSubmitButton("Continue"),
    );
    replaceContent(root, h("main.centered", form));
    keyInput.focus();
  });
}
