// The images that AWS publishes in every region, from a registry that differs between regions.
import { InputError } from "../../base/errors.ts";
import { type EcrImage, formatEcrUri } from "../../model/ecr-uri.ts";
import { hasGpus } from "../contract/instance-types.ts";

type Registries = Record<string, string>;

const MAIN_REGIONS = `ap-northeast-1 ap-northeast-2 ap-south-1 ap-southeast-1 ap-southeast-2 ca-central-1 eu-central-1
  eu-north-1 eu-west-1 eu-west-2 eu-west-3 sa-east-1 us-east-1 us-east-2 us-west-1 us-west-2`.split(/\s+/);

/** Deep Learning Containers: PyTorch, TensorFlow, Hugging Face and others. */
const DEEP_LEARNING: Registries = {
  ...Object.fromEntries(MAIN_REGIONS.map((region) => [region, "763104351884"])),
  "af-south-1": "626614931356",
  "ap-east-1": "871362719292",
  "ap-east-2": "975050140332",
  "ap-northeast-3": "364406365360",
  "ap-south-2": "772153158452",
  "ap-southeast-3": "907027046896",
  "ap-southeast-4": "457447274322",
  "ap-southeast-5": "550225433462",
  "ap-southeast-6": "633930458069",
  "ap-southeast-7": "590183813437",
  "ca-west-1": "204538143572",
  "cn-north-1": "727897471807",
  "cn-northwest-1": "727897471807",
  "eu-central-2": "380420809688",
  "eu-south-1": "692866216735",
  "eu-south-2": "503227376785",
  "il-central-1": "780543022126",
  "me-central-1": "914824155844",
  "me-south-1": "217643126080",
  "mx-central-1": "637423239942",
  "us-gov-east-1": "446045086412",
  "us-gov-west-1": "442386744353",
};

/** `sagemaker-xgboost` and `sagemaker-scikit-learn`. */
const CLASSICAL: Registries = {
  "af-south-1": "510948584623",
  "ap-east-1": "651117190479",
  "ap-northeast-1": "354813040037",
  "ap-northeast-2": "366743142698",
  "ap-northeast-3": "867004704886",
  "ap-south-1": "720646828776",
  "ap-south-2": "628508329040",
  "ap-southeast-1": "121021644041",
  "ap-southeast-2": "783357654285",
  "ap-southeast-3": "951798379941",
  "ap-southeast-4": "106583098589",
  "ca-central-1": "341280168497",
  "ca-west-1": "190319476487",
  "cn-north-1": "450853457545",
  "cn-northwest-1": "451049120500",
  "eu-central-1": "492215442770",
  "eu-central-2": "680994064768",
  "eu-north-1": "662702820516",
  "eu-south-1": "978288397137",
  "eu-south-2": "104374241257",
  "eu-west-1": "141502667606",
  "eu-west-2": "764974769150",
  "eu-west-3": "659782779980",
  "il-central-1": "898809789911",
  "me-central-1": "272398656194",
  "me-south-1": "801668240914",
  "sa-east-1": "737474898029",
  "us-east-1": "683313688378",
  "us-east-2": "257758044811",
  "us-gov-east-1": "237065988967",
  "us-gov-west-1": "414596584902",
  "us-iso-east-1": "833128469047",
  "us-isob-east-1": "281123927165",
  "us-isof-east-1": "108575199400",
  "us-isof-south-1": "124985052026",
  "us-west-1": "746614075791",
  "us-west-2": "246618743249",
};

export function defaultImage(region: string, instanceTypes: string[]): string {
  const account = DEEP_LEARNING[region];
  if (!account)
    throw new InputError(`No default image is known for ${region}. Give the job an \`image\`, or set SPOTCHECK_IMAGE.`);
  const tag = `2.8.0-${instanceTypes.some(hasGpus) ? "gpu" : "cpu"}-py312`;
  return formatEcrUri({ account, region, repository: "pytorch-training", tag });
}

/** The same image in another region, if it is one of AWS's own and so needs no copy. */
export function awsImageIn(region: string, image: EcrImage): string | undefined {
  const account = [DEEP_LEARNING, CLASSICAL].find((each) => each[image.region] === image.account)?.[region];
  return account && formatEcrUri({ ...image, account, region });
}
