// Draws each canvas's cloud, and turns it as the pointer drags.
for (const canvas of document.querySelectorAll("canvas[data-points]")) {
  const values = Int8Array.from(atob(canvas.dataset.points), (byte) => byte.charCodeAt(0));
  const size = (canvas.width = canvas.height = 320);
  const pen = canvas.getContext("2d");
  const colour = getComputedStyle(canvas).color;
  const dot = 1.9 * (4096 / values.length) ** 0.3; // sparser clouds get larger dots
  let heading = Math.atan2(-START[0][1], START[0][0]);
  let tilt = Math.asin(START[2][2]);

  const draw = () => {
    const dots = [];
    for (let i = 0; i < values.length; i += 4) {
      const [x, y, z, wins] = values.subarray(i, i + 4);
      const right = x * Math.cos(heading) - y * Math.sin(heading);
      const away = x * Math.sin(heading) + y * Math.cos(heading);
      const up = z * Math.cos(tilt) + away * Math.sin(tilt);
      dots.push({ right, up, near: z * Math.sin(tilt) - away * Math.cos(tilt), wins });
    }
    pen.clearRect(0, 0, size, size);
    for (const { right, up, near, wins } of dots.sort((a, b) => a.near - b.near)) {
      pen.fillStyle = wins ? "#d9480f" : colour;
      pen.globalAlpha = (wins ? 0.7 : 0.5) + near / 420;
      pen.beginPath();
      const radius = dot * (wins ? 0.9 * wins ** 0.25 : 1);
      pen.arc(size / 2 + 1.22 * right, size / 2 - 1.22 * up, radius, 0, 2 * Math.PI);
      pen.fill();
    }
  };

  let last = null;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
  };
  canvas.onpointerup = canvas.onpointercancel = () => (last = null);
  canvas.onpointermove = (event) => {
    if (!last) return;
    heading += (event.clientX - last.clientX) / 50;
    tilt = Math.max(-1.57, Math.min(1.57, tilt + (event.clientY - last.clientY) / 50));
    last = event;
    draw();
  };
  draw();
}
