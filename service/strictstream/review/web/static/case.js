// Deletes the labelled case on this page.
import { navigateWithNotice, onDialogSubmit, postJson, query, showError } from "./app.js";

const { id } = query("main").dataset;
onDialogSubmit(() => postJson("/cases/delete", { id }).then(() => navigateWithNotice("/cases", { text: `${id}: deleted`, ok: true }), showError));
