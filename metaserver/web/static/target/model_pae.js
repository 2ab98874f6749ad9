// Draws the one PAE plot of a model's page or of a report, if there is one.
"use strict";

const paeFigure = document.getElementById("pae");
if (paeFigure) keepDrawn(paeFigure, () => sourceOf(paeFigure), (plot) => drawPae(paeFigure, plot));
