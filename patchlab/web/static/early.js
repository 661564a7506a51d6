// A page shows before its modules have run. The last control that is pressed meanwhile is pressed again once they have.

{
  let pressed;
  const hold = (event) => {
    const control = event.target.closest("button, [type=checkbox], [type=radio]");
    if (!control) return;
    event.preventDefault();
    pressed = control;
  };
  document.addEventListener("click", hold);
  document.addEventListener("DOMContentLoaded", () => {
    document.removeEventListener("click", hold);
    pressed?.click();
  });
}
