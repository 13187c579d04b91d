import { InputError, messageOf } from "../../base/errors.ts";
import { containerHosts } from "../../hosts/container-host.ts";
import type { HostKind } from "../../hosts/host.ts";
import { chooseHosts, imageEnvironment } from "../../hosts/machine.ts";
import { CONFINEMENT_EXPLAINED } from "../../hosts/process-host.ts";
import { PYTORCH_MODULE } from "../contract/framework-module.ts";
import { TOOLKIT_COMMAND } from "../contract/start-toolkit.ts";
import type { CreateRequest } from "./create-request.ts";
import type { Platform } from "./platform.ts";

/** How one attempt's hosts are started. */
export interface LaunchPlan {
  kind: HostKind;
  /** Replaces the image's own. */
  entrypoint?: string[];
  args: string[];
  /** What the image would set. */
  env: Record<string, string>;
  /** The first line of each host's log, when the image is stood in for. */
  notice?: string;
}

/** The job's own image where it can be had, and otherwise the nearest stand-in that the settings allow. */
export async function planLaunch(
  request: CreateRequest,
  { settings, machine, endpoint }: Platform,
  warn: (message: string) => void,
): Promise<LaunchPlan> {
  const {
    TrainingImage: image,
    ContainerEntrypoint: entrypoint,
    ContainerArguments: args,
  } = request.AlgorithmSpecification;
  const { SAGEMAKER_PROGRAM, SAGEMAKER_TRAINING_MODULE } = request.Environment ?? {};
  const namesProgram = Boolean(
    request.HyperParameters?.sagemaker_program ?? SAGEMAKER_PROGRAM ?? SAGEMAKER_TRAINING_MODULE,
  );
  const mapped = localImageFor(image, settings.images);
  const insists = mapped || settings.requireImage || settings.hosts === "container";

  let whyNot = "the images setting maps it to no local image";
  if (insists || (settings.hosts === "auto" && !(namesProgram || entrypoint))) {
    try {
      return {
        kind: await containerHosts(mapped ?? image, endpoint, warn),
        entrypoint,
        args: args ?? (entrypoint ? [] : ["train"]),
        env: {},
      };
    } catch (error) {
      whyNot = messageOf(error);
    }
  } else if (settings.hosts !== "auto") {
    whyNot = `the hosts setting is ${settings.hosts}`;
  }

  const refusal = (need: string) =>
    new InputError(`${need}, and the image ${mapped ?? image} cannot be run: ${whyNot}.`);
  if (mapped) throw refusal(`The images setting says to run the job in ${mapped}`);
  if (insists) throw refusal("The settings forbid a stand-in for the image");
  if (!namesProgram && !entrypoint)
    throw refusal("The job names no sagemaker_program or ContainerEntrypoint, so only its image could run it");
  const kind = chooseHosts(machine, settings.hosts);
  if (entrypoint && !kind.isolated)
    throw refusal("A ContainerEntrypoint needs a real /opt/ml, which takes a bubblewrap sandbox or a container");
  return {
    kind,
    entrypoint: entrypoint ?? TOOLKIT_COMMAND,
    args: entrypoint ? (args ?? []) : [],
    env: {
      ...imageEnvironment(machine.python),
      ...(/pytorch/i.test(image) && { SAGEMAKER_TRAINING_MODULE: PYTORCH_MODULE }),
    },
    notice: `spotcheck: running in a ${kind.name}, not in the image ${image}, because ${whyNot}${kind.isConfined ? `. ${CONFINEMENT_EXPLAINED}` : ""}`,
  };
}

/** A key may hold `*`, so that one entry serves every region's copy of an image. */
function localImageFor(image: string, images: Record<string, string>): string | undefined {
  const patternOf = (key: string) => new RegExp(`^${key.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, ".*")}$`);
  return images[image] ?? Object.entries(images).find(([key]) => patternOf(key).test(image))?.[1];
}
