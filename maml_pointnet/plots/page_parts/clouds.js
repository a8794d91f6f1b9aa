const [HEADING, TILT] = [{{ heading }}, {{ tilt }}];

// Draws dots {x, y, z, colour, size} in the unit sphere, and turns them as the pointer drags.
// A dot with `text` is a caption. `zoom` is the share of the canvas's width that the sphere takes.
function showCloud(canvas, dots, { zoom = 0.97, heading = HEADING, tilt = TILT } = {}) {
  const { width, height } = canvas;
  const pen = canvas.getContext("2d");
  const radius = 1.9 * (1024 / dots.length) ** 0.3 * (width / 320) ** 0.5; // larger if sparse

  const draw = () => {
    const [cos, sin, level, rise] = [heading, tilt].flatMap((a) => [Math.cos(a), Math.sin(a)]);
    for (const dot of dots) {
      const away = dot.x * sin + dot.y * cos;
      dot.across = (width * (1 + zoom * (dot.x * cos - dot.y * sin))) / 2;
      dot.down = (height - width * zoom * (dot.z * level + away * rise)) / 2;
      dot.near = dot.text ? 9 : dot.z * rise - away * level;
    }
    pen.clearRect(0, 0, width, height);
    Object.assign(pen, { font: "600 22px system-ui", textAlign: "center", strokeStyle: "white" });
    pen.lineWidth = 5;
    for (const dot of dots.sort((a, b) => a.near - b.near)) {
      pen.fillStyle = dot.colour;
      pen.globalAlpha = Math.max(0.1, Math.min(1, (dot.alpha ?? 0.6) + 0.3 * dot.near));
      if (dot.text) {
        pen.strokeText(dot.text, dot.across, dot.down - 8);
        pen.fillText(dot.text, dot.across, dot.down - 8);
      } else if (dots.length > 4000) {
        const side = 1.8 * radius * (dot.size ?? 1); // squares are quicker to draw
        pen.fillRect(dot.across - side / 2, dot.down - side / 2, side, side);
      } else {
        pen.beginPath();
        pen.arc(dot.across, dot.down, radius * (dot.size ?? 1), 0, 2 * Math.PI);
        pen.fill();
      }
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

// Reads base64 as rows of `width` integers of the given type, whose first three are x, y and z.
function unpack(text, Type, width) {
  const values = new Type(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)).buffer);
  const most = 2 ** (8 * Type.BYTES_PER_ELEMENT - 1) - 1;
  return Array.from({ length: values.length / width }, (_, row) => {
    const [x, y, z, more] = values.subarray(width * row, width * (row + 1));
    return { x: x / most, y: y / most, z: z / most, more };
  });
}
