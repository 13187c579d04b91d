interface Resources {
  InstanceType?: string;
  InstanceGroups?: { InstanceType?: string }[];
}

export function instanceTypesOf({ InstanceType, InstanceGroups = [] }: Resources = {}): string[] {
  return [InstanceType, ...InstanceGroups.map((group) => group.InstanceType)].filter((type) => type !== undefined);
}

export const hasGpus = (type: string): boolean => /^ml\.(p|gr?)\d/.test(type);

export const isAccelerated = (type: string): boolean => hasGpus(type) || /^ml\.(trn|inf)\d/.test(type);
