// The action's post step: publishes the run of a main step that was cancelled or killed.
"use strict";
const { conclude, launch } = require("./launch.cjs");

const { STATE_binary, STATE_run, STATE_published } = process.env;
if (STATE_binary && STATE_run && !STATE_published) conclude(launch(STATE_binary, "post"));
